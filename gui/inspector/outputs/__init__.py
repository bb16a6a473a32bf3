"""The inspector's page that shows a value in the user's terms: classes, tokens, attention or sound."""
