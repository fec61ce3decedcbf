-- Adds a page of an export to a log that is not live yet.
-- ARGV[2] the events as JSON, each a seq and its fields; ARGV[3...] body keys and bodies.

local events = cjson.decode(ARGV[2])
if log_head() >= tonumber(events[1][1]) then return {'ok'} end -- This page was sent twice.
for _, event in ipairs(events) do
  redis.call('XADD', LOG, event[1] .. '-0', 'v', event[2], 'at', event[3], 'prev', event[4],
    'type', event[5], 'subject', event[6], 'actor', event[7], 'data', event[8], 'body', event[9])
end
for i = 3, #ARGV, 2 do redis.call('HSET', BODIES, ARGV[i], ARGV[i + 1]) end
-- The keys expire, so that an import that dies does not leave them behind.
redis.call('EXPIRE', LOG, 21600)
redis.call('EXPIRE', BODIES, 21600)
return {'ok'}
