"""Types that act on the worker's own machine."""

from stackroll_workers.local.command import Command
from stackroll_workers.local.file import File
from stackroll_workers.local.process import Process

TYPES = (Command, File, Process)
