import sys

from mo.cli.main import main

sys.exit(main())
