"""What users write: tensors, expressions, operators, and the whole definition that they make up."""
