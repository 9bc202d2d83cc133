"""`export-state-dict` finds the model that there is most to lose of."""

TRAINING = """
def train():
    criterion = nn.CrossEntropyLoss(torch.ones(2, device=device))
    teacher, student = nn.Linear(3, 3).to(device), nn.Linear(3, 2).to(device)
    optimizer = torch.optim.SGD(student.parameters(), 0.1)
    criterion(student(teacher(torch.ones(1, 3, device=device))), torch.tensor([0]))
"""


def test_a_model_that_only_the_failed_function_has_is_saved(nb):
    nb.ok(TRAINING)
    assert "student" in nb.fail("train()")["fixes"][-1]["label"]
    nb.fix("export-state-dict")
    nb.check("saved = torch.load('student-weights.pt')['weight']; assert saved.is_cpu and saved.shape == (2, 3)")
