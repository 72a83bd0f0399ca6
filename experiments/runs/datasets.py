"""The dataset of a run that exists, split as the run had it."""

from contextlib import suppress

from datamodules import DataModule
from experiments.config.options import Config
from experiments.config.schema import Schema
from experiments.config.trust import Trust, names_in
from experiments.runs.folder import Run
from experiments.runs.record import Record
from heads._support.errors import InputError


def open_data_of(
    run: Run, changes: Config, trust_code: bool = False, asked: Config | None = None
) -> DataModule:
    """The DataModule of a run that anyone may have sent.

    Args:
        changes: New values for those of its options that it has.
        asked: The user's own values, which beat those and must all be options.
    """
    config = run.config()
    trust = Trust((run.folder,), trust_code, names_in((changes | (asked or {})).values()))
    with trust.importing():
        schema = Schema.of(config)
        known = {option: value for option, value in changes.items() if option in schema.defaults["data"]}
        data = schema.open_data(schema.check({"data": config["data"] | known | (asked or {})}, trust))
    with suppress(InputError):  # Other data has groups of its own, and whatever needs them says so.
        follow_groups(data, run)
    return data


def follow_groups(data: DataModule, run: Run | None) -> None:
    """Give ``data`` the groups that ``run`` found by the looks of its samples, if it awaits such groups."""
    if run and data.awaits_groups and (record := Record.read(run)).group_by == data.group_by:
        data.use_groups(record.groups())
