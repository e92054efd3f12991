"""Demonstrations laid end to end. A place is a row's number in that table."""

import numpy as np
from numpy.typing import NDArray

from so101d.core.joints import JOINTS
from so101d.kinds.policy_file import Fitted

Places = NDArray[np.intp]


class Demonstrations:
    def __init__(self, fitted: Fitted) -> None:
        self.states = fitted.array("states", None, len(JOINTS))
        self.actions = fitted.array("actions", len(self.states), len(JOINTS))
        numbers, lengths = fitted.array("episodes", None, 2).astype(np.intp).T
        if lengths.min() < 1 or lengths.sum() != len(self.states):
            raise ValueError("its episodes do not match its rows")
        self.firsts: Places = np.cumsum(lengths) - lengths
        # These three are by place.
        self.episode: Places = np.repeat(numbers, lengths)
        self.first: Places = np.repeat(self.firsts, lengths)
        self.last: Places = np.repeat(self.firsts + lengths - 1, lengths)

    def earlier(self, places: Places, ticks: int) -> NDArray[np.float32]:
        """The pose so many ticks before each place, or else its demonstration's first."""
        return self.states[np.maximum(places - ticks, self.first[places])]

    def chunks(self, places: Places, rows: int) -> NDArray[np.float32]:
        """The actions from each place on, of shape (places, rows, 6). The last is repeated at the end."""
        ahead: Places = np.minimum(places[:, None] + np.arange(rows), self.last[places, None])
        return self.actions[ahead]
