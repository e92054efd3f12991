<!-- Metres and degrees. With every joint at zero, each body's frame is the base's: x forward, z up. -->
<mujoco model="so101d">
  <option timestep="0.005555555555555556" cone="elliptic" impratio="10"/>
  <statistic extent="1" center="0.2 0 0.1"/>
  <visual>
    <global offwidth="640" offheight="480"/>
    <quality shadowsize="0" offsamples="0"/>
    <headlight ambient="0.45 0.45 0.45" diffuse="0.1 0.1 0.1" specular="0 0 0"/>
    <map znear="0.02" zfar="5"/>
  </visual>
  <default>
    <!-- The damping is the motor's back EMF: full duty balances it at the servo's top speed. -->
    <joint damping="0.58" frictionloss="0.052" armature="0.028"/>
    <motor gear="3.03"/>
    <geom type="box" solref="0.012 1" solimp="0.98 0.995 0.001" friction="0.6"/>
    <default class="link">
      <!-- The arm meets the table, the box and the brick, but not itself. -->
      <geom contype="1" conaffinity="0" rgba="0.95 0.5 0.12 1"/>
      <default class="servo"><geom rgba="0.16 0.16 0.18 1"/></default>
      <default class="pad"><geom friction="1.2"/></default>
    </default>
    <default class="box"><geom rgba="0.3 0.45 0.62 1"/></default>
    <default class="scenery"><geom contype="0" conaffinity="0"/></default>
  </default>
  <worldbody>
    <light directional="true" dir="-0.3 0.4 -1" diffuse="0.45 0.45 0.45" specular="0 0 0" castshadow="false"/>
    <camera name="up" pos="0.3 0 0.56" xyaxes="0 1 0 -1 0 0.19" fovy="42"/>
    <camera name="side" pos="0.5 -0.36 0.27" xyaxes="0.76 0.65 0 -0.27 0.32 0.91" fovy="42"/>
    <!-- The arm stands on a plate, since at rest its tip is below its base. -->
    <geom name="table" pos="0.2 0 -0.03" size="0.5 0.6 0.02" rgba="0.72 0.63 0.5 1"/>
    <geom class="scenery" pos="-0.32 0 0.3" size="0.02 1.5 0.6" rgba="0.8 0.82 0.85 1"/>
    <geom class="scenery" pos="0.2 0.62 0.3" size="0.6 0.02 0.6" rgba="0.6 0.68 0.62 1"/>
    <geom class="scenery" pos="0.02 0 -0.005" size="0.06 0.06 0.005" rgba="0.4 0.4 0.42 1"/>
    <geom class="servo" contype="0" pos="0.02 0 0.03" size="0.04 0.035 0.03"/>
    <body name="box" pos="0.19 0.13 -0.01" childclass="box">
      <site name="inside" type="box" pos="0 0 0.0175" size="0.047 0.047 0.0175" group="3"/>
      <geom pos="0 0 0.001" size="0.05 0.05 0.001"/>
      <geom pos="0.05 0 0.0175" size="0.003 0.053 0.0175"/>
      <geom pos="-0.05 0 0.0175" size="0.003 0.053 0.0175"/>
      <geom pos="0 0.05 0.0175" size="0.053 0.003 0.0175"/>
      <geom pos="0 -0.05 0.0175" size="0.053 0.003 0.0175"/>
    </body>
    <body name="shoulder" childclass="link">
      <joint name="shoulder_pan" pos="0.0388 0 0.0624" axis="0 0 -1" range="-110 110"/>
      <inertial pos="0.0696 0 0.0877" mass="0.1" diaginertia="7e-5 7e-5 4e-5"/>
      <geom pos="0.058 0 0.098" size="0.028 0.022 0.034"/>
      <body name="upper_arm">
        <joint name="shoulder_lift" pos="0.0692 -0.0183 0.1166" axis="0 1 0" range="-100 100"/>
        <inertial pos="0.0776 0.0001 0.2064" mass="0.103" diaginertia="1.5e-4 1.5e-4 4e-5"/>
        <geom pos="0.0692 0 0.173" size="0.012 0.026 0.068"/>
        <geom class="servo" pos="0.086 0 0.2292" size="0.023 0.019 0.0125"/>
        <body name="forearm">
          <joint name="elbow_flex" pos="0.0972 -0.0183 0.2292" axis="0 1 0" range="-96.8 96.8"/>
          <inertial pos="0.1953 0 0.2324" mass="0.104" diaginertia="3e-5 1.6e-4 1.6e-4"/>
          <geom pos="0.146 0 0.231" size="0.056 0.024 0.011"/>
          <geom class="servo" pos="0.221 0 0.2344" size="0.023 0.019 0.0125"/>
          <body name="wrist">
            <joint name="wrist_flex" pos="0.2321 -0.0183 0.2344" axis="0 1 0" range="-95 95"/>
            <inertial pos="0.2707 0.0098 0.2345" mass="0.079" diaginertia="2e-5 4e-5 4e-5"/>
            <geom pos="0.261 0 0.2344" size="0.031 0.023 0.0135"/>
            <body name="hand">
              <joint name="wrist_roll" pos="0.2932 -0.0002 0.2344" axis="-1 0 0" range="-157.2 162.8"/>
              <inertial pos="0.3184 0.0001 0.2346" mass="0.087" diaginertia="3e-5 4e-5 4e-5"/>
              <site name="tip" pos="0.3914 0 0.2265" size="0.001" group="3"/>
              <geom class="servo" pos="0.312 0 0.238" size="0.018 0.019 0.026"/>
              <geom name="fixed_jaw" class="pad" pos="0.3607 0 0.2225" size="0.0307 0.007 0.004"/>
              <body name="jaw">
                <joint name="gripper" pos="0.3166 0.0176 0.2555" axis="0 -0.999 -0.049" range="-10 100"/>
                <inertial pos="0.3467 -0.0016 0.2529" mass="0.012" diaginertia="2e-6 6e-6 6e-6"/>
                <geom name="moving_jaw" class="pad" pos="0.3588 0 0.2475" euler="0 5 0"
                      size="0.037 0.007 0.004"/>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
    <body name="brick">
      <freejoint/>
      <geom name="brick" size="0.01 0.02 0.01" mass="0.015" rgba="1 0.45 0.7 1"/>
    </body>
  </worldbody>
  <actuator>
    <motor joint="shoulder_pan"/>
    <motor joint="shoulder_lift"/>
    <motor joint="elbow_flex"/>
    <motor joint="wrist_flex"/>
    <motor joint="wrist_roll"/>
    <motor joint="gripper"/>
  </actuator>
</mujoco>
