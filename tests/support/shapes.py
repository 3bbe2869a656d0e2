"""Dependency graphs that are hard for a resolver. Each gives its wheels and what to ask for."""

from support.wheels import wheel


def backtracking(releases):
    """As boto3 and botocore beside an old urllib3: only the oldest pair will do."""
    wheels = [wheel("http", "1.0"), wheel("http", "2.0"), wheel("old", "1", ["http<2"])]
    for number in range(releases):
        minor, patch = divmod(number, 100)
        version = f"1.{minor}.{patch}"
        wheels.append(wheel("boto", version, [f"core>={version},<1.{minor + 1}"]))
        wheels.append(wheel("core", version, ["http>=2" if number else "http"]))
    return wheels, ["boto", "old"]


def pinned_below(releases):
    """As boto3 beside aiobotocore, which pins an old botocore."""
    wheels, _ = backtracking(releases)
    return [*wheels, wheel("aio", "1", ["core<1.0.1"])], ["boto", "aio"]


def pigeonholes(holes):
    """One pigeon too many. Every proof that no solution exists is exponentially long."""
    pigeons, wheels = range(1, holes + 2), []
    for pigeon in pigeons:
        for hole in range(1, holes + 1):
            wheels.append(wheel(f"pigeon{pigeon}", str(hole), [f"hole{hole}=={pigeon}"]))
            wheels.append(wheel(f"hole{hole}", str(pigeon)))
    return wheels, [f"pigeon{pigeon}" for pigeon in pigeons]


def disagreeing(targets):
    """Each target's Python has a release of its own. Gives the wheels and the settings."""
    wheels, settings = [], 'requirements = ["a"]\n'
    for number in range(1, targets + 1):
        python = f"cp3{number + 7}"
        tag = f"{python}-{python}-manylinux_2_17_x86_64"
        wheels += [wheel("a", str(number), [f"b=={number}"], tag=tag), wheel("b", str(number))]
        settings += f'targets.t{number} = {{ sm = 90, cuda = "12.8", python = "3.{number + 7}" }}\n'
    return wheels, settings
