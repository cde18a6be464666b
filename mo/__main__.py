from mo.cli.main import run

run()
