"""The intermediate representation: plain, immutable data, with no locks and no protobuf.

node, function                   one op with its edges, and a closed graph of them
dtypes, shapes, device_names     what nodes say of their tensors and devices
registry, attrs                  what an op is, and the table of all ops
inference                        checks a node against its op, and works out its outputs
walks                            ancestors, readers and dependency order
premises                         what a node takes for granted, so that an edit can outdate it
"""
