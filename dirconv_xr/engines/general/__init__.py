"""The definition of training: any model, on any data, under any optimizer."""
