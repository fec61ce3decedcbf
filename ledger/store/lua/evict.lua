-- Removes from Redis what history has, and returns how many subjects and bytes of bodies went.
-- KEYS[5] the seals, KEYS[6] the tree, KEYS[7] the key that announces a rebuild.
-- ARGV[2] JSON: see `Eviction` in Python.

local head, head_us = log_head()
local problem = objection(head, head_us, true) or distrust(head)
if problem then return problem end
local after, through, groups, seals, blocks, only_sealed = unpack(cjson.decode(ARGV[2]))
local before = redis.call('HMGET', ATTACHMENT, 'scanned', 'seals')
if tonumber(before[1] or 0) ~= after or redis.call('EXISTS', KEYS[7]) == 1 then return {'busy'} end

-- The server's own refusal would not name the command.
local forbidden = {}
for _, command in ipairs({{'XTRIM', LOG, 'MINID', '0'}, {'LTRIM', KEYS[5], '0', '-1'}}) do
  if redis.acl_check_cmd and not redis.acl_check_cmd(unpack(command)) then
    forbidden[#forbidden + 1] = command[1]
  end
end
if #forbidden > 0 then return redis.error_reply('NOEVICT ' .. table.concat(forbidden, ' ')) end
-- These two remove nothing. If they are refused all the same, nothing has changed yet.
redis.call('XTRIM', LOG, 'MINID', 0)
redis.call('LTRIM', KEYS[5], 0, -1)
if through == 0 then return {'ok', 0, 0, 0} end
redis.call('HSET', ATTACHMENT, 'scanned', digits(through),
  'evicted_through', digits(math.max(through, evicted_through)))

-- What leaves is gathered, since a command for each group would take longer than the removal.
local leaving_fields, leaving_members, leaving_bodies = {}, {}, {}
local function remove_gathered()
  in_chunks('HDEL', STATE, leaving_fields)
  in_chunks('ZREM', INDEX, leaving_members)
  in_chunks('HDEL', BODIES, leaving_bodies)
  leaving_fields, leaving_members, leaving_bodies = {}, {}, {}
end

-- Returns how many of a group's subjects are here, or nothing if the group must stay.
local function may_leave(fields, ranges)
  local subjects = 0
  for i = 1, #fields, 2 do
    local value = redis.call('HGET', STATE, fields[i])
    if value and value ~= fields[i + 1] then return end
    if value and string.sub(fields[i], 1, 1) ~= '+' then subjects = subjects + 1 end
  end
  if #ranges > 0 and #leaving_members > 0 then remove_gathered() end
  for _, range in ipairs(ranges) do
    if redis.call('ZLEXCOUNT', INDEX, range[1], range[2]) > 0 then return end
  end
  return subjects
end

local subjects, bodies, bytes = 0, 0, 0
for _, group in ipairs(groups) do
  local fields, members, keys, must_be_empty = unpack(group)
  local found = may_leave(fields, must_be_empty)
  if found then
    subjects = subjects + found
    for i = 1, #fields, 2 do leaving_fields[#leaving_fields + 1] = fields[i] end
    for i = 1, #members do leaving_members[#leaving_members + 1] = members[i] end
    for _, key in ipairs(keys) do
      local body = redis.call('HGET', BODIES, key)
      if body then
        bodies, bytes = bodies + 1, bytes + #body
        leaving_bodies[#leaving_bodies + 1] = key
      end
    end
  end
end
remove_gathered()

-- The event `through` itself stays, so the stream is never empty, and a copier can compare it.
local sealed = tonumber(redis.call('HGET', KEYS[6], 'size') or 0)
redis.call('XTRIM', LOG, 'MINID', digits(only_sealed and math.min(through, sealed) or through))

-- The last seal stays, since the next one is made from it.
local gone = tonumber(before[2] or 0)
local leaving = math.min(seals - gone, redis.call('LLEN', KEYS[5]) - 1)
if leaving > 0 then
  redis.call('LTRIM', KEYS[5], leaving, -1)
  redis.call('HSET', ATTACHMENT, 'seals', digits(gone + leaving))
end

-- The tree may hold many newer blocks, so it is not listed. The first missing block ends the walk.
for number = blocks - 1, 0, -1 do
  if redis.call('HDEL', KEYS[6], digits(number)) == 0 then break end
end
return {'ok', subjects, bodies, bytes}
