"""Jobs made of several steps: reading files, fitting, answering, editing, evaluating."""
