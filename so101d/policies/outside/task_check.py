"""A language-conditioned model that is given no task still answers, with nothing to say that it is lost."""

import logging

log = logging.getLogger(__name__)


class TaskCheck:
    def __init__(self, needs_task: bool) -> None:
        self._watching = needs_task

    def see(self, task: str) -> None:
        """Warns once."""
        if self._watching and not task.strip():
            self._watching = False
            log.warning(
                "This model was trained to follow a task sentence, and is given none. "
                "Add --task, with the words of its training data."
            )
