-- Extends the tree and the list of seals together, unless another sealer got there first.
-- KEYS[1] the seals, KEYS[2] the tree, KEYS[3] the attachment, which counts the evicted seals.
-- ARGV[1] how many seals were read, ARGV[2] the tree's size as read, ARGV[3] how many new seals,
-- ARGV[4...] those seals, then the tree's fields and values.

local evicted = tonumber(redis.call('HGET', KEYS[3], 'seals') or 0)
if redis.call('LLEN', KEYS[1]) + evicted ~= tonumber(ARGV[1]) then return 0 end
if (redis.call('HGET', KEYS[2], 'size') or '0') ~= ARGV[2] then return 0 end
local count = tonumber(ARGV[3])
redis.call('HSET', KEYS[2], unpack(ARGV, 4 + count))
if count > 0 then redis.call('RPUSH', KEYS[1], unpack(ARGV, 4, 3 + count)) end
return 1
