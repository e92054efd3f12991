"""The STS3215's memory table. Words are little-endian, and signed ones are sign and magnitude."""

from typing import NamedTuple

MODEL_STS3215 = 777
BAUD_RATES = (1_000_000, 500_000, 250_000, 128_000, 115_200, 76_800, 57_600, 38_400)
PHASE_MULTI_TURN = 0x10


class Register(NamedTuple):
    name: str
    address: int
    size: int = 1
    sign_bit: int | None = None

    @property
    def end(self) -> int:
        return self.address + self.size

    def encode(self, value: int) -> bytes:
        limit = 1 << (self.sign_bit or 8 * self.size)
        if not (-limit if self.sign_bit else -1) < value < limit:
            raise ValueError(f"{value} does not fit {self.name}")
        return (value if value >= 0 else limit - value).to_bytes(self.size, "little")

    def decode(self, block: bytes | bytearray, start: int = 0) -> int:
        """This register's value, from a block of memory that begins at address `start`."""
        at = self.address - start
        return self.signed(int.from_bytes(block[at : at + self.size], "little"))

    def signed(self, raw: int) -> int:
        if self.sign_bit and raw >> self.sign_bit & 1:
            return (1 << self.sign_bit) - raw
        return raw


FIRMWARE_MAJOR = Register("Firmware_Major_Version", 0)
FIRMWARE_MINOR = Register("Firmware_Minor_Version", 1)
MODEL = Register("Model_Number", 3, 2)

# EEPROM. A write takes effect at once, and outlives the power only while LOCK is 0.
ID = Register("ID", 5)
BAUD_RATE = Register("Baud_Rate", 6)
RETURN_DELAY = Register("Return_Delay_Time", 7)
RESPONSE_LEVEL = Register("Response_Status_Level", 8)
MIN_POSITION = Register("Min_Position_Limit", 9, 2)
MAX_POSITION = Register("Max_Position_Limit", 11, 2)
MAX_TEMPERATURE = Register("Max_Temperature_Limit", 13)
MAX_VOLTAGE = Register("Max_Voltage_Limit", 14)
MIN_VOLTAGE = Register("Min_Voltage_Limit", 15)
MAX_TORQUE = Register("Max_Torque_Limit", 16, 2)
PHASE = Register("Phase", 18)
UNLOADING = Register("Unloading_Condition", 19)
LED_ALARM = Register("LED_Alarm_Condition", 20)
P_GAIN = Register("P_Coefficient", 21)
D_GAIN = Register("D_Coefficient", 22)
I_GAIN = Register("I_Coefficient", 23)
STARTUP_FORCE = Register("Minimum_Startup_Force", 24, 2)
CW_DEAD_ZONE = Register("CW_Dead_Zone", 26)
CCW_DEAD_ZONE = Register("CCW_Dead_Zone", 27)
PROTECTION_CURRENT = Register("Protection_Current", 28, 2)
ANGULAR_RESOLUTION = Register("Angular_Resolution", 30)
HOMING_OFFSET = Register("Homing_Offset", 31, 2, 11)
OPERATING_MODE = Register("Operating_Mode", 33)
PROTECTIVE_TORQUE = Register("Protective_Torque", 34)
PROTECTION_TIME = Register("Protection_Time", 35)
OVERLOAD_TORQUE = Register("Overload_Torque", 36)
SPEED_P_GAIN = Register("Velocity_P_Coefficient", 37)
OVERCURRENT_TIME = Register("Over_Current_Protection_Time", 38)
SPEED_I_GAIN = Register("Velocity_I_Coefficient", 39)

# RAM
TORQUE_ENABLE = Register("Torque_Enable", 40)
ACCELERATION = Register("Acceleration", 41)
GOAL_POSITION = Register("Goal_Position", 42, 2, 15)
GOAL_VELOCITY = Register("Goal_Velocity", 46, 2, 15)
TORQUE_LIMIT = Register("Torque_Limit", 48, 2)
LOCK = Register("Lock", 55)

# Read-only
POSITION = Register("Present_Position", 56, 2, 15)
VELOCITY = Register("Present_Velocity", 58, 2, 15)
LOAD = Register("Present_Load", 60, 2, 10)
VOLTAGE = Register("Present_Voltage", 62)
TEMPERATURE = Register("Present_Temperature", 63)
STATUS = Register("Status", 65)
MOVING = Register("Moving", 66)
TARGET = Register("Present_Target", 67, 2)
CURRENT = Register("Present_Current", 69, 2, 15)

# Read-only in the maker's table, yet LeRobot writes it.
MAX_ACCELERATION = Register("Maximum_Acceleration", 85)
