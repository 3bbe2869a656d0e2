"""Catalogues what the public projects resolve to: `python benchmarks/catalogue_projects.py FILE`.

Each is resolved for its own GPU on Linux, and for Windows.
"""

import sys
import tempfile

from survey import PROJECTS

from cwlock import Session
from cwlock.api.options import parsed
from cwlock.api.survey import surveying
from cwlock.errors import InputError
from cwlock.inputs.collect import collect

if __name__ == "__main__":
    catalogued = {name: row for name, row in PROJECTS.items() if "held-out" not in row}
    with tempfile.TemporaryDirectory() as folder:
        session = Session(folder)
        settings = session.settings()
        with surveying(session, sys.argv[1], print) as survey:
            for platform in ("linux-x86_64", "windows-x86_64"):
                for name, project in catalogued.items():
                    on_linux = {"gpu": project["gpu"], "glibc": "2.35"}
                    options = on_linux if "linux" in platform else {"gpu": "none"}
                    options |= {"platform": platform, "python": project["python"]}
                    options |= {"requirements": project["requires"].split()}
                    spec, invocation = parsed(options, session, settings)
                    try:
                        survey.add_stack(collect(invocation, settings, folder), spec)
                    except InputError as error:
                        print(f"{name}: {error.message}")
