-- Reads how far a log is sealed, at one instant.
-- KEYS[5] the seals, KEYS[6] the tree, KEYS[7] the people key.

local tree = redis.call('HMGET', KEYS[6], 'size', 'edge')
return {
  'ok', (log_head()), redis.call('LLEN', KEYS[5]), redis.call('LINDEX', KEYS[5], -1),
  tree[1], tree[2], redis.call('GET', KEYS[7]), redis.call('HGET', STATE, '#position'),
}
