"""`capi-provider finish`."""

import click

from provider.cli import text
from provider.cli.source import DURATION, SourceOptions, open_cluster, read_settings, with_source
from provider.model.errors import InputError, ProviderError


@click.command()
@with_source
@click.option("--timeout", type=DURATION, default="2m", show_default=True, help="How long to wait.")
def finish(options: SourceOptions, timeout: float) -> None:
    """Complete the removals under way, as the server would.

    Run it before you uninstall, move back to the in-tree provider, or run `clusterctl move`. It exits 0 once no
    annotation or finalizer of a removal is left, and 1 with what is stuck after the timeout.

    \b
    Example:
      capi-provider finish --kubeconfig management.yaml -n prod
    """
    if options.files or options.exclude:
        raise InputError("finish changes a live cluster, so it cannot go with -f or --exclude")
    from provider.cli.logs import configure_logs
    from provider.scaling.standalone import Lists, finish_removals

    configure_logs("critical")  # the output names each cause, so the log would only repeat it
    settings = read_settings(options)
    cluster = open_cluster(options, settings)
    lists = Lists(cluster.management, cluster.workload, settings)
    left = finish_removals(cluster.management, lists, timeout, lambda found: text.note(f"finishing {found}"))
    for group_id, waits in sorted(left.items()):
        text.line(str(group_id) if group_id.name else f"Machines of no group in {group_id.namespace}", bold=True)
        for machine, reason in sorted(waits.items()):
            text.paragraph(f"Machine/{machine}: {reason}" if machine else reason, 2, 4)
    if left:
        raise ProviderError(f"removals are still under way after {timeout:g} s; run it again once the cause is mended")
    if not lists.covers_something:
        text.note(
            f"note: no group or Machine matches in the cluster at {cluster.management.client.host}; "
            "check the context, -n and clusterName"
        )
    text.line("No removal is under way.")
