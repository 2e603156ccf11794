"""The `capi-provider` command."""

import sys

import click

from provider.cli.check import check
from provider.cli.cost import cost
from provider.cli.demo import demo
from provider.cli.diff import diff
from provider.cli.explain import explain
from provider.cli.finish import finish
from provider.cli.groups import groups
from provider.cli.render import render
from provider.cli.serve import serve
from provider.cli.split import split
from provider.cli.text import printable
from provider.cli.why import why
from provider.model.errors import InputError, ProviderError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 80})
@click.version_option(package_name="capi-provider", prog_name="capi-provider")
def commands() -> None:
    """Scales Cluster API groups for cluster-autoscaler, from zero too.

    \b
    Example:
      capi-provider check -f cluster.yaml
    """


for command in (serve, demo, why, groups, explain, check, cost, diff, render, split, finish):
    commands.add_command(command)


def main() -> None:
    try:
        commands(prog_name="capi-provider")
    except ProviderError as failure:
        click.echo(f"error: {printable(str(failure))}", err=True)
        sys.exit(2 if isinstance(failure, InputError) else 1)
