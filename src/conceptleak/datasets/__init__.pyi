from .catalogue import NAMES as NAMES
from .catalogue import load as load
from .dataset import Dataset as Dataset
from .dataset import Split as Split
from .morphometry import morphometrics as morphometrics
from .worlds import WORLD_NAMES as WORLD_NAMES
from .worlds import World as World
from .worlds import make_world as make_world
