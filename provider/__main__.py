"""`python -m provider` is `capi-provider`."""

from provider.cli.main import main

main()
