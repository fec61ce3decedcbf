-- Makes a generation (KEYS[5] state, KEYS[6] index) the live one, if it is at the log's head.
-- KEYS[7] the attachment. ARGV[2] '1' if the generation leaves finished work out.

local head = log_head()
if redis.call('EXISTS', KEYS[5], KEYS[6]) < 2 then return {'lost'} end
if tonumber(redis.call('HGET', KEYS[5], '#position')) ~= head then return {'late'} end
if ARGV[2] == '1' then redis.call('HSET', KEYS[7], 'evicted_through', digits(head)) end
redis.call('UNLINK', STATE, INDEX)
redis.call('RENAME', KEYS[5], STATE)
redis.call('RENAME', KEYS[6], INDEX)
redis.call('PERSIST', STATE)
redis.call('PERSIST', INDEX)
return {'ok'}
