from firstbad.cli import main

raise SystemExit(main())
