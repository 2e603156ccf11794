"""`capi-provider demo`."""

import click


@click.command()
@click.option("--keep", is_flag=True, help="Leave it all running until Ctrl-C, and print how to reach it.")
def demo(keep: bool) -> None:
    """Wake an empty zone and shrink it again, on this machine.

    Runs the real server against a real etcd and kube-apiserver on loopback. Cluster API, the cloud and the
    autoscaler are simulated, and no cloud or cluster of yours is touched. The two programs are downloaded
    on the first run, unless KUBEBUILDER_ASSETS names a folder that holds them.

    \b
    Example:
      capi-provider demo --keep
    """
    from rich.console import Console

    from provider.sandbox import tour

    try:
        tour.run(Console(markup=False, highlight=False, emoji=False), keep=keep)
    except KeyboardInterrupt:
        click.echo("\nInterrupted. The sandbox is stopped and its files are removed.", err=True)
        raise SystemExit(130) from None
