from .registry import get as get
from .registry import names as names
from .target import Target as Target
from .target import from_model as from_model
