# Llama 7B making one token: every product with weights, over its 32 layers.
# The hidden size is 4096, the feed-forward size 11008 and the vocabulary 32000.
- {name: qkv, n: 1, k: 4096, m: 12288, count: 32}
- {name: attention-out, n: 1, k: 4096, m: 4096, count: 32}
- {name: gate-up, n: 1, k: 4096, m: 22016, count: 32}
- {name: down, n: 1, k: 11008, m: 4096, count: 32}
- {name: head, n: 1, k: 4096, m: 32000}
