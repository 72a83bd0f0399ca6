"""Subcommands of ``horolab``: each module's ``main`` is one, and its docstring is the summary in the help.

A module's ``PREPARE``, if it has one, rewrites the arguments before they are parsed.
"""

TRAINER_COMMANDS = {
    "fit": "Train, or resume an unfinished run.",
    "validate": "Score a checkpoint on the validation split.",
    "test": "Score a checkpoint on the split that --data.test_split names.",
    "predict": "Write a split's predictions (--config), or those of any folder (--input).",
}
