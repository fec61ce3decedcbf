-- Reads how far a log is sealed, at one instant.
-- KEYS[5] the seals, KEYS[6] the tree, KEYS[7] the people key, KEYS[8] the attachment.

local tree = redis.call('HMGET', KEYS[6], 'size', 'edge')
local count = redis.call('LLEN', KEYS[5]) + tonumber(redis.call('HGET', KEYS[8], 'seals') or 0)
return {
  'ok', (log_head()), count, redis.call('LINDEX', KEYS[5], -1),
  tree[1], tree[2], redis.call('GET', KEYS[7]), redis.call('HGET', STATE, '#position'),
}
