from cwlock.cli.main import run

run()
