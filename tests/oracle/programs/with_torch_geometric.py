import networkx
import torch
import torch_geometric.transforms as T
from torch_geometric import seed_everything
from torch_geometric.data import Batch, Data, Dataset, HeteroData
from torch_geometric.datasets import FakeDataset, KarateClub
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GAE, GATConv, GCNConv, GraphSAGE, MessagePassing, global_mean_pool
from torch_geometric.utils import degree, from_networkx, negative_sampling, to_networkx, train_test_split_edges

seed_everything(0)
device = torch.accelerator.current_accelerator()
graph = Data(x=torch.ones(3, 2), edge_index=torch.tensor([[0, 1], [1, 2]]), weight=torch.ones(2))
graph.y = torch.zeros(3)
copy = graph.clone().to(device)
sizes, batch = (copy.num_nodes, copy.is_directed()), Batch.from_data_list([copy, copy])
drawn, read, typed = to_networkx(copy), from_networkx(networkx.path_graph(2)), HeteroData()
degrees, negatives = degree(copy.edge_index[0]), negative_sampling(copy.edge_index, 3)

club = KarateClub(transform=T.Compose([T.NormalizeFeatures(), T.ToDevice(device)]))
placed, classes = club[0], club.num_classes
train, valid, test = T.RandomLinkSplit(is_undirected=True)(KarateClub()[0])
split = train_test_split_edges(KarateClub()[0]).train_pos_edge_index
graphs = FakeDataset(4, avg_num_nodes=4, avg_degree=2, num_channels=2).shuffle()
convolution = GCNConv(2, 2).to(device)
for part in DataLoader(graphs[: len(graphs)], batch_size=2):
    part = part.to(device)
    pooled = global_mean_pool(convolution(part.x, part.edge_index), part.batch)
hidden, (edges, attention) = GATConv(2, 2).to(device)(copy.x, copy.edge_index, return_attention_weights=True)
deep = GraphSAGE(2, 2, 1).to(device)(copy.x, copy.edge_index)


class Own(Dataset):
    def len(self):
        return 1

    def get(self, index):
        return Data(x=torch.ones(1, 2))


class Summing(MessagePassing):
    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_j):
        return x_j * 2


own, summed = Own()[0], Summing()(copy.x, copy.edge_index)
autoencoder = GAE(GCNConv(2, 2)).to(device)
z = autoencoder.encode(copy.x, copy.edge_index)
loss, links = autoencoder.recon_loss(z, copy.edge_index), autoencoder.decode(z, copy.edge_index)
scores = autoencoder.test(z, copy.edge_index, negatives)
