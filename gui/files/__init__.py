"""Opening, saving and recovering files, with the questions that go with each."""
