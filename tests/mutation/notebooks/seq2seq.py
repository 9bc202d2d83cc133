# %%
import torch
import torch.nn as nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence

torch.manual_seed(6)
use_cuda = torch.cuda.is_available()
device = torch.device("cuda" if use_cuda else "mps" if torch.backends.mps.is_available() else "cpu")
PAD, BOS, VOCAB, HIDDEN = 0, 1, 8, 12

# %%
# the task: say the sentence backwards
sentences = [torch.randint(2, VOCAB, (n,)) for n in (4, 2, 3, 4, 3, 2, 4, 3)]


def collate(group):
    src = pad_sequence(group)
    trg = pad_sequence([s.flip(0) for s in group])
    return src, torch.tensor([len(s) for s in group]), trg


iterator = torch.utils.data.DataLoader(sentences, batch_size=4, collate_fn=collate)


# %%
class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(VOCAB, HIDDEN)
        self.rnn = nn.RNN(HIDDEN, HIDDEN)

    def init_hidden(self, batch_size):
        return torch.zeros(1, batch_size, HIDDEN, device=device)

    def forward(self, src, lengths):
        packed = pack_padded_sequence(self.embedding(src), lengths.cpu(), enforce_sorted=False)
        return self.rnn(packed, self.init_hidden(src.shape[1]))[1]


class Decoder(nn.Module):
    def __init__(self, device):
        super().__init__()
        self.device = device
        self.embedding = nn.Embedding(VOCAB, HIDDEN)
        self.rnn = nn.RNN(HIDDEN, HIDDEN)
        self.out = nn.Linear(HIDDEN, VOCAB)

    def forward(self, hidden, steps, trg=None):
        batch_size = hidden.shape[1]
        outputs = torch.zeros(steps, batch_size, VOCAB).to(self.device)
        token = torch.tensor([BOS] * batch_size, device=self.device)
        for t in range(steps):
            state, hidden = self.rnn(self.embedding(token)[None], hidden)
            logits = self.out(state[0])
            outputs[t] = logits
            token = logits.argmax(1) if trg is None else trg[t]
        return outputs


# %%
encoder = Encoder().to(device)
decoder = Decoder(device).to(device)
optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=0.02)
criterion = nn.CrossEntropyLoss(ignore_index=PAD)


# %%
def train_epoch():
    epoch_loss = 0
    for batch in iterator:
        src, lengths, trg = (part.to(device) for part in batch)
        output = decoder(encoder(src, lengths), len(trg), trg)
        loss = criterion(output.view(-1, VOCAB), trg.view(-1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        epoch_loss += loss.item()
    return epoch_loss


epoch_losses = [train_epoch() for _ in range(2)]


# %%
def translate(sentence):
    with torch.no_grad():
        src = sentence.unsqueeze(1)
        src = src.to(device)
        hidden = encoder(src, torch.tensor([len(sentence)]))
        return decoder(hidden, len(sentence)).argmax(-1).squeeze(1).cpu()


matches = [(translate(s) == s.flip(0)).sum().item() for s in sentences[:3]]
result = {"losses": epoch_losses, "matches": matches}
