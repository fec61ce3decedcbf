-- Reads fields, bodies and index ranges at one instant.
-- ARGV[2] JSON: [fields, body keys, ranges], a range being [min, max, limit, reversed].
-- A limit of 0 asks for the range's size.

local head, head_at = log_head()
local problem = objection(head, head_at, false) or distrust(head)
if problem then return problem end

local wanted = cjson.decode(ARGV[2])
local ranges = {}
for i, range in ipairs(wanted[3]) do
  if range[3] == 0 then
    ranges[i] = redis.call('ZLEXCOUNT', INDEX, range[1], range[2])
  elseif range[4] then
    ranges[i] = redis.call('ZREVRANGEBYLEX', INDEX, range[2], range[1], 'LIMIT', 0, digits(range[3]))
  else
    ranges[i] = redis.call('ZRANGEBYLEX', INDEX, range[1], range[2], 'LIMIT', 0, digits(range[3]))
  end
end
return {
  'ok', digits(now_us(head_at)), head,
  in_chunks('HMGET', STATE, wanted[1], {}), in_chunks('HMGET', BODIES, wanted[2], {}), ranges,
  evicted_through,
}
