"""The steps of a planned network. Each stands for several of TVM's own operators, which define it.

They have no public functions: `network` makes them as a model compiles.
"""

from .base import Layer as Layer
from .elementwise import Elementwise as Elementwise
from .products import Conv as Conv
from .products import MatMul as MatMul
from .products import Product as Product
from .rows import LayerNorm as LayerNorm
from .rows import Reduce as Reduce
from .rows import Softmax as Softmax
from .spatial import Depthwise as Depthwise
from .spatial import Pool as Pool
from .spatial import Resize as Resize
