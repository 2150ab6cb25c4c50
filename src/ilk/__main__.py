"""`python -m ilk`."""

from ilk.cli import main

raise SystemExit(main())
