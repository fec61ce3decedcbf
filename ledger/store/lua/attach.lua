-- Checks the caller against the tenant's attachment, and returns the head and the attachment.
-- ARGV[2] '1' to attach the caller's history, if the tenant has none.

local head, head_us = log_head()
local problem = objection(head, head_us, ARGV[2] == '1')
if problem then return problem end
if ARGV[2] == '1' and attachment[1] ~= history_id then
  redis.call('HSET', ATTACHMENT, 'id', history_id)
end
local stored = redis.call('HMGET', ATTACHMENT, 'id', 'scanned', 'seals')
return {
  'ok', stored[1], digits(recovery),
  head, evicted_through, tonumber(stored[2] or 0), tonumber(stored[3] or 0),
}
