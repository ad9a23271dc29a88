"""`omk session`."""

import click

from omk_coding_agent.cli.session_doctor import doctor

command = click.Group("session", [doctor], help="Check or repair session files.")
