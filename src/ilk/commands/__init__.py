"""The commands, a module for each verb. To add one, also list it in `cli.VERBS`."""
