from fastai.vision.all import *

set_seed(0)
singles, whole = tensor(np.ones(2)), tensor([1, 2])
sent = to_device([singles, whole])
back, kept, array_of = to_cpu(sent), to_detach(sent[0], cpu=False), to_np(sent[0])
ranged = sigmoid_range(first(sent), 0, 1)
rows = [(torch.ones(3, 8, 8), torch.tensor(index % 2)) for index in range(4)]


class Net(Module):
    def __init__(self, width):
        store_attr()
        self.body, self.head = ConvLayer(3, self.width), nn.Sequential(Flatten(), nn.Linear(64 * width, 2))

    def forward(self, x):
        return self.head(self.body(x))


@patch
def twice(self: Net, x):
    return self(x) * 2


class Noise(Callback):
    def before_batch(self):
        self.learn.xb = (self.x + torch.ones_like(self.x),)

    def after_loss(self):
        self.last = self.loss, self.pred, self.y


def trained(dls):
    learn = Learner(dls, Net(2), loss_func=CrossEntropyLossFlat(), metrics=accuracy).add_cb(Noise())
    with learn.no_bar(), learn.no_logging():
        learn.fit_one_cycle(1)
    return learn


placing = DataLoaders.from_dsets(rows, rows, bs=2, num_workers=0, device=default_device())
learn = trained(placing)
model, (x, y), valid = learn.model, placing.one_batch(), placing[1].one_batch()
with hook_output(model.body) as hook:
    doubled = model.twice(x)
stored, (predictions, targets), losses = hook.stored, learn.get_preds(), learn.validate()
on_cpu = placing.cpu().one_batch(), placing.device, placing.cuda().one_batch()

idle = trained(DataLoaders.from_dsets(rows, rows, bs=2, num_workers=0)).model
plain = torch.utils.data.DataLoader(rows, batch_size=2)
moved = trained(DataLoaders(plain, plain)).model
own = DataLoader(rows, bs=2)
own.to(default_device())
batch = own.one_batch()

for name in ("cat", "dog"):
    Path("photos", name).mkdir(parents=True)
    for number in range(3):
        Image.new("RGB", (32, 32)).save(f"photos/{name}/{number}.png")
made = ImageDataLoaders.from_folder("photos", valid_pct=0.4, bs=2, num_workers=0)
block = DataBlock((ImageBlock, CategoryBlock), get_items=get_image_files, get_y=parent_label)
images = made.one_batch()[0], block.dataloaders("photos", bs=2, num_workers=0).one_batch()[0]
tests = made.test_dl(get_image_files("photos")).one_batch()
fresh = vision_learner(made, resnet18, pretrained=False).model
default_device(False)
stays = to_device(singles), default_device()
