# %%
import torch
import torch.nn.functional as F
from torch import nn

config = {
    "device": "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu",
    "temperature": 0.5,
    "nodes": 12,
}
DEV = torch.device(config["device"])
torch.manual_seed(13)


# %%
class Graph:
    def __init__(self, n):
        self.community = torch.arange(n) % 2
        self.x = (torch.randn(n, 5) + self.community[:, None]).to(DEV)
        self.edges = torch.stack([torch.arange(n), (torch.arange(n) + 2) % n])

    def adjacency(self):
        n = len(self.x)
        A = torch.zeros(n, n, device=self.x.device)
        A[self.edges[0], self.edges[1]] = 1
        A = A + A.T + torch.eye(n).to(A.device)
        return A / A.sum(1, keepdim=True)


graph = Graph(config["nodes"])
adj = graph.adjacency()


# %%
class GCN(nn.Module):
    def __init__(self, sizes):
        super().__init__()
        self.stem = nn.Linear(5, sizes[0])
        self.convs = nn.ModuleList([nn.Linear(sizes[i], sizes[i + 1]) for i in range(len(sizes) - 1)])

    def forward(self, x, adj):
        x = self.stem(x)
        for i in range(len(self.convs)):
            x = self.convs[i](adj @ x.relu())
        return F.normalize(x, dim=1)


def augment(x, p=0.2):
    keep = torch.rand(x.shape, device=x.device) > p
    return x * keep


def info_nce(a, b):
    logits = a @ b.T / config["temperature"]
    return F.cross_entropy(logits, torch.arange(len(a)).to(logits.device))


# %%
models = {"encoder": GCN([8, 8, 4]).to(DEV), "probe": nn.Linear(4, 2).to(DEV)}
opt = torch.optim.Adam(models["encoder"].parameters(), 0.02)
pretrain = []
for _ in range(4):
    loss = info_nce(*[models["encoder"](augment(graph.x), adj) for _ in range(2)])
    opt.zero_grad()
    loss.backward()
    opt.step()
    pretrain.append(loss.item())

# %%
# linear probe on the frozen embeddings
emb = models["encoder"](graph.x, adj).detach()
opt = torch.optim.SGD(models["probe"].parameters(), 0.5)
for _ in range(3):
    probe_loss = F.cross_entropy(models["probe"](emb), graph.community.to(DEV))
    opt.zero_grad()
    probe_loss.backward()
    opt.step()

# %%
neighbours = (emb @ emb.T).topk(3).indices.cpu()
purity = (graph.community[neighbours] == graph.community[:, None]).float().mean()
result = {"pretrain": pretrain, "probe": probe_loss.item(), "purity": purity.item()}
