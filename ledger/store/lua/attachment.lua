-- This follows common.lua in every script that must know about the tenant's history.
-- The last key is the attachment (see `Attachment` in Python), and the last argument is the caller
-- as JSON (see `Caller`).

local ATTACHMENT = KEYS[#KEYS]
local history_id, known_seq, known_us, known_recovery, recovering, only_results =
  unpack(cjson.decode(ARGV[#ARGV]))
local attachment = redis.call('HMGET', ATTACHMENT, 'id', 'evicted_through', 'recovery', 'stopped')
local evicted_through, recovery = tonumber(attachment[2] or 0), tonumber(attachment[3] or 0)

-- Says whether the log has lost the newest event that the caller knows of. A recovery that came
-- after the caller learnt of that event has accepted its loss.
local function went_back(head, head_us)
  if known_seq == 0 or known_recovery < recovery then return false end
  if known_seq >= head then return known_seq > head or known_us ~= head_us end
  local entry = redis.call('XRANGE', LOG, digits(known_seq), digits(known_seq))[1]
  if entry then return tonumber(entry[2][4]) ~= known_us end
  return known_seq > evicted_through
end

-- Returns why the caller may not use this tenant, or nil.
local function objection(head, head_us, writing)
  local id = attachment[1]
  -- Until something is evicted, a caller with no history may read, and record the results it holds.
  local needs_history = evicted_through > 0 or history_id ~= '' or (writing and not only_results)
  if id and id ~= '' and id ~= history_id and needs_history then
    return {'other_history', id}
  end
  if recovering then return nil end
  if attachment[4] then return {'went_back', attachment[4]} end
  -- Format 3 means that the log names a history, so the attachment itself has been lost.
  local format = not id and tonumber(redis.call('HGET', STATE, '#format') or 0)
  local lost = format and format >= 3 and format <= tonumber(ARGV[1])
  if lost or went_back(head, head_us) then
    -- This stops the other processes too. A full server refuses it, and then refuses them anyway.
    redis.pcall('HSET', ATTACHMENT, 'stopped', digits(known_seq))
    return {'went_back', digits(known_seq)}
  end
end

