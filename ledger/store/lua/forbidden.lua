-- Lists the commands that other scripts use once they have begun to write, and that this user's
-- ACL forbids. Lua never rolls back, so such a refusal would leave half a commit.
-- ARGV[1] 'evict' to ask instead about the commands that only eviction uses.

local key, forbidden = 'cf:{any}:log', {}
local commands = ARGV[1] == 'evict' and {{'XTRIM', key, 'MINID', '0'}, {'LTRIM', key, '0', '-1'}} or {
  {'XADD', key, '*', 'f', 'v'}, {'HGET', key, 'f'}, {'HSET', key, 'f', 'v'}, {'HDEL', key, 'f'},
  {'ZADD', key, '0', 'm'}, {'ZREM', key, 'm'}, {'RPUSH', key, 'v'}, {'SET', key, 'v'},
  {'EXISTS', key}, {'UNLINK', key}, {'RENAME', key, key}, {'EXPIRE', key, '1'}, {'PERSIST', key},
}
for _, command in ipairs(commands) do
  if not redis.acl_check_cmd(unpack(command)) then forbidden[#forbidden + 1] = command[1] end
end
return forbidden
