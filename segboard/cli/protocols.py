import click

from segboard.cli.tables import print_table


@click.command()
@click.argument("name", required=False)
def protocols(name: str | None) -> None:
    """List the presets, or print one to start your own from."""
    from segboard.protocols import load_protocol, preset_names, preset_text

    if name:
        click.echo(preset_text(name), nl=False)
        return
    rows = (
        [preset.name, preset.title, ", ".join(map(preset.describe, preset.ranking.metrics))]
        for preset in map(load_protocol, preset_names())
    )
    print_table(["preset", "what it is", "ranked by"], rows, text_columns=3)
