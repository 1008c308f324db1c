"""The sections of `--help`."""

import click

# In the order that they are printed, after every option that is in none of them.
_SECTIONS = {
    "Style": "--style --weights --strength --preserve-color --match-color --preset --save-preset",
    "Masks": "--mask --person-alpha --segmenter",
    "Changes over time": "--at --timeline --fade --cycle",
    "Sound": "--mic --mic-delay --no-audio",
    "Parallel rendering": "--workers --cluster",
    "Advanced": "--size --steady --model --device --backend --precision --threads --seed --vgg --deit --batch --crop "
    "--rate --schedule --warmup --loss --reader-steps --merge --norm",
}


class GroupedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Options", *_SECTIONS)}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                titles = (title for title, flags in _SECTIONS.items() if set(flags.split()) & set(option.opts))
                sections[next(titles, "Options")].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)
