"""How proportions and wording change with covariates, for the population behind the documents."""
