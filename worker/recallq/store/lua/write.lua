#!lua
-- Runs each part's commands if its first key still holds the expected string, or else none of them.
-- The line above makes Redis refuse the whole call when it is out of memory, not half of it.
--
-- KEYS     each part's keys, part after part
-- ARGV[1]  MessagePack: per part, {key count, expected, commands}. Expected is '' for a missing
--          key and false for no check. A command is {name, key number in the part, ...arguments}.
-- Returns  per part, 1 if it ran and 0 if it lost the race

local ran, base = {}, 0
for j, part in ipairs(cmsgpack.unpack(ARGV[1])) do
  local key_count, expected, commands = unpack(part)
  ran[j] = 0
  if not expected or (redis.call('GET', KEYS[base + 1]) or '') == expected then
    for _, command in ipairs(commands) do
      redis.call(command[1], KEYS[base + command[2]], unpack(command, 3))
    end
    ran[j] = 1
  end
  base = base + key_count
end
return ran
