-- Writes one step of a rebuild into a generation that is not live yet (KEYS[3], KEYS[4]).
-- ARGV[2] the position before, ARGV[3] the position after,
-- ARGV[4] JSON: [fields and values, members to remove, members to add, the format they need].

if ARGV[2] ~= '0' then
  if redis.call('HGET', STATE, '#position') ~= ARGV[2] or not redis.call('ZSCORE', INDEX, '#') then
    return {'lost'}
  end
end
local step = cjson.decode(ARGV[4])
mark_position(ARGV[3], step[4])
in_chunks('HSET', STATE, step[1])
in_chunks('ZREM', INDEX, step[2])
local added = {'0', '#'}
for _, member in ipairs(step[3]) do
  added[#added + 1] = '0'
  added[#added + 1] = member
end
in_chunks('ZADD', INDEX, added)
-- The keys expire, so that a rebuild that dies does not leave them behind.
redis.call('EXPIRE', STATE, 3600)
redis.call('EXPIRE', INDEX, 3600)
return {'ok'}
