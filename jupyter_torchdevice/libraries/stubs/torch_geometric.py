"""PyTorch Geometric. Checked against 2.8."""

import torch
from tracing import (
    Model,
    Record,
    any_keys,
    call_own,
    effect,
    facts,
    harmless,
    many,
    meet,
    new_tensor,
    plain,
    returns_self,
    surely,
    unknown,
)


def _family(module, name):
    if module.startswith("datasets"):
        return Dataset
    if module.startswith("transforms"):
        return _Transform
    if module.startswith("loader"):
        return _Sampler if name.endswith(("NeighborLoader", "ClusterLoader", "Sampler")) else None
    if module.startswith("utils") or name.startswith(("global_", "knn", "radius")):
        return meet
    if module.startswith("nn") and name.endswith(("Conv", "Norm", "Linear", "MLP", "Aggregation")):
        return _Layer
    return Model if module.startswith("nn") and not name.startswith(_FUNCTIONS) else None


_FUNCTIONS = ("to_", "summary", "max_pool", "avg_pool", "graclus", "fps", "dense_", "voxel_")


@facts(seeds=True)
def seed_everything(seed):
    pass


# ---- Graphs


class Data(Record):
    def __init__(self, x=None, edge_index=None, edge_attr=None, y=None, pos=None, **others):
        for name, value in {"x": x, "edge_index": edge_index, "edge_attr": edge_attr, "y": y, "pos": pos}.items():
            if value is not None:
                self[name] = value
        self.update(others)

    def clone(self, *_):
        return Data(**{name: value.clone() for name, value in self.items()})

    @property
    def num_nodes(self):
        return int(plain())

    num_edges = num_features = num_node_features = num_edge_features = num_graphs = num_classes = num_nodes
    is_directed = is_undirected = has_isolated_nodes = has_self_loops = validate = size = harmless


def _graph(device="cpu"):
    """Return a graph whose attributes are not known."""
    return Data(**any_keys(new_tensor(device)))


def HeteroData(*_, **__):
    return unknown()


class Batch:
    @classmethod
    def from_data_list(cls, graphs, *_, **__):
        """Unless the graphs are on the CPU or on CUDA, the index of the batch is left on the CPU."""
        first = meet(graphs)
        return _graph(unknown() if surely(first.device.type != "cpu") else "cpu")


def from_networkx(*_, **__):
    return _graph()


to_networkx = harmless


def negative_sampling(edge_index, *_, **__):
    effect("random")
    return new_tensor(edge_index.device, dtype="int64", rank=2)


def train_test_split_edges(data, *_, **__):
    data.update(any_keys(new_tensor(data.edge_index.device)))
    return data


class _Transform:
    def __init__(self, *_, **__):
        pass

    def __call__(self, data):
        return _graph(data.edge_index.device)


class RandomLinkSplit(_Transform):
    def __call__(self, data):
        effect("random")
        return _graph(data.edge_index.device), _graph(data.edge_index.device), _graph(data.edge_index.device)


class ToDevice:
    def __init__(self, device, *_, **__):
        self._device = device

    def __call__(self, data):
        return data.to(self._device)


class Compose:
    def __init__(self, transforms):
        self.transforms = transforms

    def __call__(self, data):
        for transform in self.transforms:
            data = transform(data)
        return data


# ---- Data sets and loaders


class Dataset:
    def __init__(self, *_, transform=None, **__):
        self.transform = transform
        self.num_classes = self.num_features = self.num_node_features = self.num_edge_features = int(plain())
        self.data = _graph()

    def __getitem__(self, index):
        if surely(isinstance(index, slice)) or surely(torch.is_tensor(index)):
            return self
        graph = call_own(self, "get", index) or _graph()
        return graph if self.transform is None else self.transform(graph)

    def __len__(self):
        return plain()

    shuffle = index_select = copy = returns_self


InMemoryDataset = Dataset


def DataLoader(dataset, *_, **__):
    return torch.utils.data.DataLoader(dataset, collate_fn=Batch.from_data_list)


def _Sampler(data, *_, **__):
    return DataLoader(many(data))


# ---- Models


@facts(gives_a_tensor=True)
class _Layer(Model):
    def forward(self, *inputs, **named):
        is_a_pair = named.get("return_attention_weights")
        return meet(super().forward(*inputs, **named)) if is_a_pair else super().forward(*inputs, **named)

    reset_parameters = harmless


class MessagePassing(torch.nn.Module):
    def __init__(self, *_, **__):
        pass

    def propagate(self, edge_index, *_, **named):
        gathered = meet(edge_index, **named).float().view(1, 1)
        message = call_own(self, "message", *many(gathered)) or gathered
        return call_own(self, "update", *many(message)) or message


class GAE(torch.nn.Module):
    def __init__(self, encoder, decoder=None):
        self.encoder, self.decoder = encoder, decoder

    def encode(self, *inputs, **named):
        return meet(self.encoder(*inputs, **named)).float().view(1, 1)

    forward = encode

    def decode(self, *inputs, **named):
        return meet(inputs[0]).float().flatten() if self.decoder is None else self.decoder(*inputs, **named)

    def recon_loss(self, z, pos_edge_index, neg_edge_index=None):
        effect("random")
        return z[pos_edge_index].sum()

    def kl_loss(self, *_):
        return meet(self).float().sum()

    def test(self, z, pos_edge_index, neg_edge_index):
        meet(z[pos_edge_index], z[neg_edge_index])
        return plain(), plain()


VGAE = GAE


class Node2Vec(Model):
    def __init__(self, *_, **__):
        super().__init__()

    def loader(self, *_, **__):
        walks = new_tensor(dtype="int64"), new_tensor(dtype="int64")
        return torch.utils.data.DataLoader(many(walks))

    def loss(self, pos_rw, neg_rw):
        return self.forward(pos_rw, neg_rw).sum()

    test = harmless
