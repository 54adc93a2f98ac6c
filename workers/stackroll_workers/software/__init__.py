"""Running software components on servers."""

from stackroll_workers.software.pushed import OnTheWorker, OverSSH

TYPES = (OnTheWorker, OverSSH)
