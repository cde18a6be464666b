from mo.cli.main import run

run(may_skip_teardown=False)  # a profiler runs it this way, and writes its results afterwards
