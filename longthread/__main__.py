import sys

from longthread.cli.main import main

sys.exit(main())
