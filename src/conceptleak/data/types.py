"""Short names for the array types that pass between the layers."""

from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class _StoredAs:
    """Tells pydantic to read nested lists of finite numbers as an array of this type."""

    dtype: type

    def _read(self, lists: Any) -> NDArray[Any]:
        array = np.asarray(lists)
        fits = array.dtype.kind in "if" and np.can_cast(array.dtype, self.dtype, "same_kind")
        if not array.ndim or (array.size and not (fits and np.isfinite(array).all())):
            raise ValueError
        return array.astype(self.dtype)

    def __get_pydantic_core_schema__(self, _source: Any, _handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_plain_validator_function(self._read)


Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = Annotated[NDArray[np.floating[Any]], _StoredAs(np.float64)]
Ints: TypeAlias = Annotated[NDArray[np.integer[Any]], _StoredAs(np.intp)]
Bools: TypeAlias = NDArray[np.bool_]
Json: TypeAlias = dict[str, Any]
