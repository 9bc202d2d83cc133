"""Hugging Face datasets. Checked against 5.2."""

from tracing import any_keys, harmless, new_array, plain, returns_self, some_tensors, surely, unknown, writes


class Dataset:
    """A table, whose format decides what its rows hold."""

    def __init__(self, *_, **__):
        self._format = self._transform = None
        self._device = "cpu"

    @classmethod
    def from_dict(cls, *_, **__):
        return Dataset()

    from_list = from_pandas = from_csv = from_json = from_generator = from_parquet = from_dict

    def _copy(self, *_, **__):
        twin = Dataset()
        twin._format, twin._transform, twin._device = self._format, self._transform, self._device
        return twin

    def set_format(self, type=None, columns=None, output_all_columns=False, device="cpu", **_):
        self._format, self._transform, self._device = type, None, device

    def reset_format(self):
        self.set_format()

    def set_transform(self, transform, *_, **__):
        self._format, self._transform = None, transform

    def with_format(self, *arguments, **options):
        twin = self._copy()
        twin.set_format(*arguments, **options)
        return twin

    def with_transform(self, transform, *_, **__):
        twin = self._copy()
        twin.set_transform(transform)
        return twin

    def _cell(self):
        if self._format in ("torch", "pt"):
            return some_tensors(self._device)
        return new_array(rank=0) if self._format in ("numpy", "np", "pandas") else plain()

    def _rows(self):
        rows = any_keys(self._cell())
        return rows if self._transform is None else self._transform(rows)

    def __getitem__(self, key):
        if surely(isinstance(key, str)):
            return unknown() if self._transform else self._cell()
        rows = self._rows()
        return rows if self._transform is None else {name: column[0] for name, column in rows.items()}

    def __len__(self):
        return plain()

    def map(self, function=None, *_, with_indices=False, fn_kwargs=None, **__):
        """What the function returns is written to the table, from any device."""
        given = [self._rows(), plain()] if with_indices else [self._rows()]
        for _ in range(plain()):
            function(*given, **(fn_kwargs or {}))
        return self._copy()

    filter = map
    select = shuffle = sort = shard = take = skip = flatten = cast = cast_column = class_encode_column = _copy
    rename_column = rename_columns = remove_columns = select_columns = add_column = _copy

    def train_test_split(self, *_, **__):
        return DatasetDict(train=self._copy())

    def to_pandas(self, *_, **__):
        return new_array()

    unique = to_dict = to_list = harmless
    add_faiss_index = returns_self
    save_to_disk = push_to_hub = to_csv = to_json = to_parquet = writes

    def __getattr__(self, name):
        return plain()


class DatasetDict:
    """Several splits. One `Dataset` stands for all of them."""

    def __init__(self, splits=None, **named):
        self._split = next(iter((splits or named).values()))

    def __getitem__(self, name):
        return self._split

    def __setitem__(self, name, split):
        self._split = split

    def __getattr__(self, name):
        if name in ("set_format", "set_transform", "reset_format", "save_to_disk", "push_to_hub"):
            return getattr(self._split, name)
        if name in ("keys", "items", "values", "pop", "get"):
            return getattr(any_keys(self._split), name)
        if name in ("column_names", "num_rows", "num_columns", "shape"):
            return plain()
        return lambda *given, **options: DatasetDict(train=getattr(self._split, name)(*given, **options))


def load_dataset(*_, split=None, **__):
    if split is None:
        return DatasetDict(train=Dataset())
    return [Dataset() for _ in split] if surely(isinstance(split, list)) else Dataset()


def concatenate_datasets(parts, *_, **__):
    return parts[0]
